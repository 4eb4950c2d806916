"""The Ethernet link: framing, FCS and credit-based flow control."""
