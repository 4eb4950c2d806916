"""``python -m podlink_cli`` is the ``podlink`` command."""

from .main import main

raise SystemExit(main())
