"""A small WSGI service. Start it with `python -m stock.server 8000`."""

import json
import sys
from wsgiref.simple_server import make_server

STOCK = {"nails": 120, "screws": 0}


def answer(method, path):
    if method != "GET":
        return "405 Method Not Allowed", {"error": "only GET"}
    name = path.removeprefix("/items/")
    if name not in STOCK:
        return "404 Not Found", {"error": "no such item"}
    return "200 OK", {"name": name, "count": STOCK[name]}


def app(environ, start_response):
    status, body = answer(environ["REQUEST_METHOD"], environ["PATH_INFO"])
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]


if __name__ == "__main__":
    with make_server("127.0.0.1", int(sys.argv[1]), app) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
