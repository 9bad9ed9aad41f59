"""DICOM over TLS 1.2 or later. Each side proves itself with a certificate, as IHE's ATNA asks."""

import logging
import socket
import ssl
from collections.abc import Callable
from typing import Any

from appliance.config import tls
from appliance.config.server import DicomTls

HANDSHAKE_SECONDS = 10
# BCP 195: forward secrecy and authenticated encryption. TLS 1.3 has nothing else.
CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20:@SECLEVEL=2"
log = logging.getLogger("appliance")


class Listening(ssl.SSLContext):
    """pynetdicom shakes hands in its accepting thread, where one silent caller would stop all."""

    def wrap_socket(self, sock: socket.socket, *_: Any, **__: Any) -> ssl.SSLSocket:
        return super().wrap_socket(sock, server_side=True, do_handshake_on_connect=False)


def shake_hands(event: Any, refused: Callable[[str, str], None]) -> None:
    """Do the TLS handshake in the connection's own thread, before anything is read from it."""
    link = event.assoc.dul.socket.socket
    link.settimeout(HANDSHAKE_SECONDS)
    try:
        link.do_handshake()
        link.settimeout(None)
    except OSError as error:
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            why = tls.failure(error)
            log.warning("A DICOM caller at %s was refused: TLS failed (%s).", event.address[0], why)
            refused(event.address[0], "TLS failed")
        link.close()


class Calling(ssl.SSLContext):
    """Remembers why TLS failed, which pynetdicom reports only as a lost connection."""

    failure: str | None = None

    class _Socket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            self._noting(super().do_handshake, block)

        def read(self, *arguments: Any) -> Any:
            return self._noting(super().read, *arguments)  # TLS 1.3 refuses our certificate here

        def _noting(self, call: Any, *arguments: Any) -> Any:
            try:
                return call(*arguments)
            except ssl.SSLError as error:
                self.context.failure = tls.failure(error)  # type: ignore[attr-defined]
                raise

    sslsocket_class = _Socket


def for_listening(files: DicomTls) -> Listening:
    _load(context := Listening(ssl.PROTOCOL_TLS_SERVER), files)
    return context


def for_calling(files: DicomTls) -> Calling:
    _load(context := Calling(ssl.PROTOCOL_TLS_CLIENT), files)
    return context


def _load(context: ssl.SSLContext, files: DicomTls) -> None:
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(CIPHERS)
    tls.trust(context, files.authority)
    tls.present(context, files.certificate, files.key)


# pynetdicom logs the data sets that it handles.
logging.getLogger("pynetdicom").propagate = False
