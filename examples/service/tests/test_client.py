import threading
from wsgiref.simple_server import make_server

import pytest
from stock import client, server


@pytest.fixture
def url():
    with make_server("127.0.0.1", 0, server.app) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{own.server_port}"
        own.shutdown()


@pytest.mark.requirement("STOCK-1")
def test_count(url):
    assert client.count(url, "nails") == 120


@pytest.mark.requirement("STOCK-2")
def test_a_reset_is_reported(url, aqe_chaos):
    with aqe_chaos.inject("reset"), pytest.raises(client.Unavailable):
        client.count(url, "nails")


@pytest.mark.requirement("STOCK-3")
def test_save(tmp_path):
    client.save(tmp_path / "counts.json", {})
    assert (tmp_path / "counts.json").exists()
