import pytest

import hitl
from hitl.annotation.images.models.generators import caption
from hitl.annotation.images.pictures import Picture

pytestmark = pytest.mark.usefixtures("encoder")  # for a cache of its own


@pytest.mark.parametrize(
    ("text", "finish", "message"),
    [
        ("", "stop", "empty"),
        (None, "stop", "empty"),
        ("A red", "length", "cut off"),
        ("A", "content_filter", "cut off"),
    ],
)
def test_only_a_whole_reply_becomes_a_caption(endpoint, paint, text, finish, message):
    generator, picture = hitl.Endpoint(endpoint.url, "any"), Picture("", paint("red", 1)[0])
    endpoint.answer, endpoint.finish = lambda parts: text, finish
    with pytest.raises(hitl.HitlError, match=message):
        caption(generator, picture)
    endpoint.answer, endpoint.finish = lambda parts: "A red square.", "stop"
    assert caption(generator, picture) == caption(generator, picture) == "A red square."
    assert len(endpoint.messages) == 2


def test_a_busy_server_is_asked_again_but_not_for_ever(endpoint):
    endpoint.answer, endpoint.failures = lambda parts: "Yes.", [429, 503, 429]
    assert hitl.Endpoint(endpoint.url, "any").generate(["Well?"], 5) == "Yes."
    endpoint.status = 429
    with pytest.raises(hitl.HitlError, match=r"429.*asked 5 times"):
        hitl.Endpoint(endpoint.url, "any").generate(["Well?"], 5)


@pytest.mark.parametrize("refused", [["max_tokens", "temperature"], ["max_completion_tokens"]])
def test_a_model_may_refuse_the_usual_settings(endpoint, refused):
    endpoint.answer, endpoint.refused = lambda parts: "Yes.", refused
    assert hitl.Endpoint(endpoint.url, "any").generate(["Well?"], 5) == "Yes."


def test_the_users_openai_account_is_not_sent_elsewhere(endpoint, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private")
    monkeypatch.delenv("HITL_API_KEY", raising=False)
    endpoint.answer = lambda parts: "Yes."
    hitl.Endpoint(endpoint.url, "any").generate(["Well?"], 5)
    assert "private" not in str(endpoint.headers[0])
    assert "Authorization" not in endpoint.headers[0]


@pytest.mark.parametrize("url", ["", "127.0.0.1:8000/v1", "http://127.0.0.1:port"])
def test_what_is_not_an_address_is_refused(url):
    with pytest.raises(hitl.HitlError, match="HOST:PORT"):
        hitl.Endpoint(url, "any")
