"""The handshake, by which both ends of a new connection prove that they know the job's secret.

The listener sends a challenge. The caller answers it, and adds a challenge of its own. Only a caller whose
answer is right gets the listener's, so a stranger learns nothing against which to test guesses.
"""

import hmac
import os
import secrets
import socket

from synclab.net import wire

GREETING = b"synclab 2\n"
NONCE_BYTES = 32
PROOF_BYTES = 32
ANSWER_BYTES = NONCE_BYTES + PROOF_BYTES
_LEAST_SECRET_LENGTH = 16
_LEAST_DISTINCT_CHARACTERS = 6
_ADVICE = "Set it to the same long random text on every node, such as what `openssl rand -hex 16` prints."


class Refused(ConnectionError):
    """The other end does not know the secret."""


def job_secret() -> bytes:
    """An elastic job's secret, from ``SYNCLAB_SECRET``. Raises ValueError if it is missing or too weak."""
    secret = os.environ.get("SYNCLAB_SECRET", "").strip()
    if not secret:
        raise ValueError(
            f"An elastic job admits only nodes that know its secret, and SYNCLAB_SECRET is not set. {_ADVICE}"
        )
    if len(secret) < _LEAST_SECRET_LENGTH or len(set(secret)) < _LEAST_DISTINCT_CHARACTERS:
        raise ValueError(
            f"SYNCLAB_SECRET is too short or too simple, so it could be guessed. It needs "
            f"{_LEAST_SECRET_LENGTH} characters or more. {_ADVICE}"
        )
    return secret.encode()


def dial(address: tuple[str, int], secret: bytes, timeout: float) -> socket.socket:
    """Connect to a ``Listener`` and make the handshake. The socket keeps ``timeout``.

    Raises ``Refused`` if the other end has another secret or protocol.
    """
    connection = prepared(socket.create_connection(address, timeout))
    try:
        if wire.read(connection, len(GREETING)).tobytes() != GREETING:
            raise Refused("it does not speak this version of synclab's protocol")
        challenge = wire.read(connection, NONCE_BYTES).tobytes()
        nonce = secrets.token_bytes(NONCE_BYTES)
        connection.sendall(nonce + _proof(secret, b"caller", challenge, nonce))
        proof = wire.read(connection, PROOF_BYTES).tobytes()
        if not hmac.compare_digest(proof, _proof(secret, b"listener", challenge, nonce)):
            raise Refused("it has another SYNCLAB_SECRET")
    except OSError:
        connection.close()
        raise
    return connection


def reply_to(answer: bytes, challenge: bytes, secret: bytes) -> bytes | None:
    """The listener's proof, or None if the caller's ``answer`` to the ``challenge`` is wrong."""
    nonce = answer[:NONCE_BYTES]
    if not hmac.compare_digest(answer[NONCE_BYTES:], _proof(secret, b"caller", challenge, nonce)):
        return None
    return _proof(secret, b"listener", challenge, nonce)


def prepared(connection: socket.socket) -> socket.socket:
    """Set a new connection to send without delay, and to be closed in forked children."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return wire.keep_from_children(connection)


def _proof(secret: bytes, role: bytes, challenge: bytes, nonce: bytes) -> bytes:
    """An HMAC of both random values. ``role`` keeps one side's proof from being replayed as the other's."""
    return hmac.digest(secret, role + challenge + nonce, "sha256")
