import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from pytest_aqe import documents
from pytest_aqe.checks.contracts.openapi import Comparing
from pytest_aqe.checks.contracts.references import Document
from pytest_aqe.errors import BadInput

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
TREE = {"$ref": "#/components/schemas/Own"}


def thing(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def errors(old, new):
    """With the schema as both a request and a response: the sides that break."""

    def document(schema):
        body = {"content": {"application/json": {"schema": TREE}}}
        paths = {"/a": {"post": {"requestBody": body, "responses": {"200": body}}}}
        own = {"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Own": schema}}}
        return Document("a.json", lambda _: json.dumps(own).encode())

    found = Comparing(document(old), document(new)).breaks()
    return {each.place.split()[0] for _, each in found if each.level == "error"}


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (thing(), thing("a", a=TEXT)),
        ({"type": "number"}, NUMBER),
        ({"type": ["string", "null"]}, TEXT | {"nullable": True}),
        ({"pattern": "a"}, {"pattern": "a", "allOf": [{"pattern": "a"}, {"pattern": "b"}]}),
        ({"type": ["string", "null"]}, TEXT),
        ({"enum": [1, 2]}, {"const": 1}),
        ({"minimum": 1}, {"minimum": 1, "exclusiveMinimum": True}),
        ({"maximum": 5}, {"exclusiveMaximum": 5}),
        ({"oneOf": [TEXT, NUMBER]}, {"oneOf": [TEXT]}),
        ({"allOf": [thing(a=TEXT)]}, {"allOf": [thing(a=TEXT), {"required": ["a"]}]}),
        (thing(a={"items": TREE}, b=TEXT), thing(a={"items": TREE}, b=TEXT | {"maxLength": 1})),
        ({"anyOf": [TEXT, thing(a=TREE)]}, {"anyOf": [TEXT | {"minLength": 1}, thing(a=TREE)]}),
    ],
)
def test_narrowing_breaks_requests_and_widening_breaks_responses(wide, narrow):
    assert (errors(wide, narrow), errors(narrow, wide), errors(wide, wide)) == (
        {"request"},
        {"response"},
        set(),
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (thing(), thing(a=TEXT)),
        ({"type": ["string", "null"]}, {"anyOf": [TEXT, {"type": "null"}]}),
        (thing(), thing("a", a=TEXT | {"readOnly": True})),
        (thing("ab", a=TEXT, b=TEXT), {"allOf": [thing("a", a=TEXT), thing("b", b=TEXT)]}),
    ],
)
def test_what_breaks_nothing(old, new):
    assert errors(old, new) == set()


def test_named_variants_and_those_that_overlap():
    def pets(*names):
        own = {name: thing(name=TEXT) for name in names}
        return {"anyOf": [{"$ref": f"{TREE['$ref']}/$defs/{n}"} for n in names], "$defs": own}

    assert errors(pets("Dog", "Cat"), pets("Dog")) == {"request"}
    assert errors(pets("Dog"), pets("Dog", "Cat")) == {"response"}
    assert errors(pets("Dog", "Cat"), pets("Dog", "Kitten")) == set()
    assert "request" in errors(thing("ab"), {"oneOf": [thing("a"), thing("b")]})


LEAVES = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["integer", "number", "string", ["string", "null"]]),
        "minimum": st.integers(-1, 2),
        "exclusiveMaximum": st.integers(0, 2),
        "maxLength": st.integers(0, 2),
        "enum": st.lists(st.sampled_from([0, 1, "", "ab", None]), min_size=1, max_size=3),
    },
)
SCHEMAS = LEAVES | st.builds(
    lambda key, parts: {key: parts},
    st.sampled_from(["anyOf", "allOf"]),
    st.lists(LEAVES, min_size=1, max_size=2),
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(SCHEMAS, SCHEMAS)
def test_a_request_that_is_no_longer_taken_is_never_missed(old, new):
    was, now = Draft202012Validator(old), Draft202012Validator(new)
    if any(
        was.is_valid(e) and not now.is_valid(e)
        for e in (-2, -1, 0, 0.5, 1, 2, "", "a", "abc", None, [])
    ):
        assert "request" in errors(old, new)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- " * 100_000, "nested over 100"),
        ('{"a":' * 100_000, "nested over 100"),
        (BOMB, "over 2,000,000 values"),
        ("&a [*a]", "over 2,000,000 values"),
        ("a: [", "cannot be read"),
        ("swagger: '2.0'", "not an OpenAPI 3.0 or 3.1"),
    ],
    ids=range(6),
)
def test_refusals(text, said):
    with pytest.raises(BadInput, match=said):
        Document("a", lambda _: text.encode())


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(BadInput, match="larger than"):
        documents.content(tmp_path / "huge")


def test_three_kinds_of_api_in_the_gate(service):
    own = '[tool.aqe.gate]\npytest = false\nchecks = ["contracts"]\n'
    own += '[tool.aqe.checks.contracts]\npackages = ["stock"]'
    service.edit("openapi.yaml", "{type: string}, example", "{$ref: parts/name.yaml}, example")
    schema = "type Query {\n  item(name: String): Int\n}"
    service.on_main(
        {"pyproject.toml": own, "schema.graphql": schema, "parts/name.yaml": "type: string"}
    )
    service.edit(
        "openapi.yaml",
        "        count:",
        "        shelf: {$ref: 'https://remote.invalid/a'}\n        count:",
    )
    service.edit("stock/client.py", "def save(path, counts)", "def save(path, counts, indent=0)")
    verdict = service.gate()
    assert (verdict["warnings"], verdict["findings"]) == ([], [])
    assert "not fetched" in verdict["notes"][0]
    service.write(
        {
            "parts/name.yaml": "{type: string, maxLength: 3}",
            "schema.graphql": schema.replace("String", "String!"),
        }
    )
    service.edit("stock/client.py", "indent=0", "indent")
    found = {each["rule"]: each for each in service.gate()["findings"]}
    assert (
        found["openapi-break"]["message"]
        == "GET /items/{name}, path parameter name: its maxLength is stricter"
    )
    assert (found["openapi-break"]["line"], found["python-break"]["path"]) == (4, "stock/client.py")
    assert "String!" in found["graphql-break"]["message"]


def test_a_service_is_held_to_its_schema(service):
    with service.running() as url:
        clean = service.json("contracts", "--url", url, "--examples", "5")
    assert (clean["findings"], clean["metrics"]["operations"]) == ([], 1)
    service.edit("stock/server.py", "STOCK[name]}", "str(STOCK[name])}")
    (found,) = service.json(
        "contracts", "--app", "stock.server:app", "--examples", "5", codes=(1,)
    )["findings"]
    again, curl = found["detail"].split("\n", 1)
    assert "curl -X GET" in curl
    assert service.json(*shlex.split(again)[1:], codes=(1,))["findings"] == [found]


def test_an_earlier_break_does_not_excuse_the_next(service):
    service.on_main({"pyproject.toml": '[tool.aqe.gate]\npytest = false\nchecks = ["contracts"]'})
    service.edit("openapi.yaml", "{type: string}, ex", "{type: string, maxLength: 50}, ex")
    service.commit()
    assert service.gate()["decision"] == "block"
    service.edit("openapi.yaml", "50", "10")
    service.write({"pyproject.toml": ""})
    assert service.json("ci", "extras", "--base", "topic")["extras"] == ["contracts"]
    assert service.gate(base="topic")["decision"] == "block"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e6", "1e3"),
        ("NO, OFF", "NO"),
        ("/v1", "/v2"),
        ("basic", "bearer"),
        ("const: a", "const: b"),
    ],
)
def test_breaks_beyond_the_operation_itself(old, new):
    text = """
        openapi: 3.1.0
        servers: [{url: "https://site.invalid/v1"}]
        security: [{key: []}]
        components: {securitySchemes: {key: {type: http, scheme: basic}}, schemas: {A: {const: a}}}
        paths: {/a: {get: {parameters: [{name: a, in: query, schema:
          {maximum: 1e6, enum: [NO, OFF], not: {$ref: "#/components/schemas/A"}}}]}}}
    """
    was, now = (
        Document("a.yml", lambda _, e=e: e.encode()) for e in (text, text.replace(old, new))
    )
    assert [each.level for _, each in Comparing(was, now).breaks()] == ["error"]
    assert not [*Comparing(was, was).breaks()]


def test_a_subpackage_is_read_under_its_whole_name(change):
    files = {"top/__init__.py": "", "top/part/_own.py": "def f(): ...\ndef g(): ..."}
    change.on_main(files | {"top/part/__init__.py": "from top.part._own import f, g"})
    change.write({"top/part/_own.py": "def f(x): ...\nasync def g(): ..."})
    assert len(change.json("contracts", "--package", "top/part", codes=(1,))["findings"]) == 2
