"""One wire format and one handshake for all of synclab's own connections, and the addresses that they use."""
