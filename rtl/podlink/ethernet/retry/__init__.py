"""Link-level retry: go-back-N between the two ends of one cable."""

from .config import DEFAULT_LIMITS, RETRY_LIMITS, RetryConfig
from .layer import RetryLayer

__all__ = ["DEFAULT_LIMITS", "RETRY_LIMITS", "RetryConfig", "RetryLayer"]
