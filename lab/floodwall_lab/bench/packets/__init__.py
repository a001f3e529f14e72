"""The sections that measure what one packet costs."""
