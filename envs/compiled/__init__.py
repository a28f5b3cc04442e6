"""The compiled back end: highway-env's episodes, batched."""
