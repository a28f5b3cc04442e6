"""The simulator of takeover trials, whose worlds can be forked and interrupted within a decision."""
