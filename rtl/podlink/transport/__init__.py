"""Queues, schedulers and the packer, over opaque commands."""
