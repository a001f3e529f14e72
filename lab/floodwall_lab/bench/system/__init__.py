"""The sections that measure the running product: its delays, its processor time and its memory."""
