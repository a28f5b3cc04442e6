"""The browser cockpit, in which a person demonstrates and takes over."""
