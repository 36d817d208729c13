"""Taking a visitor's address from the reverse proxy that `--trusted-proxy` names."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.middleware.proxy_fix import ProxyFix

from review_queue.errors import QueueError, quoted

Networks = list[IPv4Network | IPv6Network]


def trusted_networks(option: str) -> Networks:
    try:
        names = ["0.0.0.0/0", "::/0"] if option == "*" else [option]
        return [ip_network(name, strict=False) for name in names]
    except ValueError:
        raise QueueError(
            f"--trusted-proxy is {quoted(option)}. "
            "Give an address such as 127.0.0.1, or a network such as 10.0.0.0/8."
        ) from None


def behind(networks: Networks, app: WSGIApplication) -> WSGIApplication:
    """Wrap the application. waitress can itself trust only a single address."""
    forwarded = ProxyFix(app, x_for=1, x_proto=0)

    def choose(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = ip_address(environ["REMOTE_ADDR"])
        trusted = any(peer in network for network in networks)
        return (forwarded if trusted else app)(environ, start_response)

    return choose
