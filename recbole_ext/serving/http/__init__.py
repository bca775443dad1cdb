"""The HTTP service, which needs the extra `recbole-ext[serve]`."""
