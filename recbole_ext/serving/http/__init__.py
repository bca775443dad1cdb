"""The HTTP service, which needs FastAPI and uvicorn (the extra `serve`)."""
