"""The synthesis flow."""
