"""A connection to a Label Studio server, whose failures come out as plain messages that hold no token."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from hitl.core.errors import HitlError, missing_extra

try:
    import httpx
    from label_studio_sdk import LabelStudio
    from label_studio_sdk.core.api_error import ApiError
except ModuleNotFoundError:
    raise missing_extra("studio", "Label Studio") from None

log = logging.getLogger(__name__)

TOKEN_VARIABLE, URL_VARIABLE = "LABEL_STUDIO_API_KEY", "LABEL_STUDIO_URL"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Label Studio's own pages. Whatever comes before them is where the server is mounted, and must be kept.
_PAGE = re.compile(
    r"/(projects(/\d+(/data(/import|/export)?|/settings(/[a-z-]+)?)?)?"
    r"|user/(login|signup|account(/[a-z-]+)?)|organization)$"
)


class Unreachable(HitlError):
    """The server is down or busy, which may pass."""


class NotFound(HitlError):
    """The server has no such thing."""


class TooLarge(HitlError):
    """The server, or a proxy before it, takes no request of this size."""


def server_address(url: str) -> str:
    """The server's root, from any address of it that a browser shows."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise HitlError("The Label Studio address must look like https://HOST or http://HOST:PORT.")
    if "@" in parts.netloc:
        raise HitlError(f"Leave the login out of the Label Studio address, and put a token in {TOKEN_VARIABLE}.")
    if parts.scheme == "http" and parts.hostname not in _LOOPBACK:
        log.warning("%s is not https, so the token crosses the network unencrypted.", parts.netloc)
    path = _PAGE.sub("", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


class Connection:
    """Takes a legacy token or a personal access token."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url
        if not re.fullmatch(r"[!-~]+", token):
            raise HitlError(f"Put your Label Studio token, and nothing else, in {TOKEN_VARIABLE}.")
        local = urlsplit(url).hostname in _LOOPBACK  # a proxy from the environment could not reach it
        timeout, authorities = httpx.Timeout(120, connect=10), httpx.create_ssl_context()
        self._http = httpx.Client(timeout=timeout, trust_env=not local, verify=authorities)
        with self._plain_errors():
            # An import that is tried again after its reply was lost would double its tasks.
            self._sdk = LabelStudio(base_url=url, api_key=token, httpx_client=self._http, max_retries=0)

    @contextmanager
    def sdk(self) -> Iterator[LabelStudio]:
        with self._plain_errors():
            yield self._sdk

    def check(self) -> None:
        """Fail unless this is a Label Studio server that accepts the token."""
        with self.sdk() as sdk:
            sdk.users.whoami()

    def tasks(
        self, project: int, fields: str, count: int, order: str, above: Sequence[tuple[str, str, Any]] = ()
    ) -> dict[str, Any]:
        """The first `count` tasks that exceed each (column, type, value) of `above`, with the project's totals.

        The reply stays JSON in the shape of an export, so one reader serves both. An export itself would leave a
        copy of every task on the server's disk at each sync.
        """
        items = [
            {"filter": f"filter:tasks:{column}", "operator": "greater", "type": kind, "value": value}
            for column, kind, value in above
        ]
        query = json.dumps({"filters": {"conjunction": "and", "items": items}, "ordering": [order]})
        parameters: dict[str, Any] = {"project": project, "include": fields, "page_size": count, "query": query}
        parameters |= {"resolve_uri": "false", "fields": "all" if "annotations" in fields.split(",") else "task_only"}
        with self.sdk() as sdk:
            reply = self._http.get(f"{self.url}/api/tasks/", params=parameters, headers=sdk.get_auth_headers())
            if not reply.is_success:
                raise ApiError(status_code=reply.status_code)
            return reply.json()

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """The originals are dropped, because they can carry request headers."""
        try:
            yield
        except httpx.TransportError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HitlError(
                    f"The certificate of {self.url} is not trusted, so nothing was sent. If your team signs its own, "
                    "put the path of its authority's certificate in SSL_CERT_FILE."
                ) from None
            raise Unreachable(
                f"Label Studio does not answer at {self.url} ({type(error).__name__}). "
                "Check the address and that the server is running. The labels pulled so far are safe."
            ) from None
        except json.JSONDecodeError:
            raise self._refusal(None) from None
        except ApiError as error:
            raise self._refusal(error.status_code) from None

    def _refusal(self, status: int | None) -> HitlError:
        if status == 401:
            return HitlError(
                f"Label Studio at {self.url} refused the token: it is wrong, expired or of a kind that is switched "
                f"off there. Copy a token from Account & Settings into {TOKEN_VARIABLE}."
            )
        if status == 403:
            return HitlError(f"The token's account at {self.url} may not manage this project. Ask for that right.")
        if status == 413:
            return TooLarge(
                f"The server at {self.url} refused a request as too large (HTTP 413). Ask for the limit of the proxy "
                "before Label Studio to be raised; in nginx it is client_max_body_size."
            )
        if status == 400:
            return HitlError(f"Label Studio at {self.url} rejected the request. Was the project's form changed?")
        if status and (status >= 500 or status == 429):
            return Unreachable(f"Label Studio at {self.url} is failing or busy (HTTP {status}). Try again later.")
        kind = NotFound if status == 404 else HitlError
        return kind(f"What answers at {self.url} is not Label Studio's API. Check the address, and http or https.")
