import os

# The test workers fill the cores already.
os.environ.setdefault("PODLINK_THREADS", "1")
