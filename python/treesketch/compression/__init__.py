"""Models as short messages, with a certificate of how far the decoded model can be."""

from treesketch.compression.message import Message, compress

__all__ = ["Message", "compress"]
