from gherkin.parser import Parser

from pytest_aqe.checks.requirements import reading

MORE = """
    ## STOCK-4 Search

    It must be fast, and handle typos etc.

    | Id | Text |
    |---|---|
    | **STOCK-5** | A search is fast: it ends within 2 s. |

    ```
    STOCK-6: only an example
    ```
"""
FEATURE = """
    Feature: Shelves
      @STOCK-7
      Scenario: Filling
        Given a shelf

      Scenario: Emptying
        Given a shelf
"""
STEPS = """
    import pytest
    from pytest_bdd import given, scenario

    @given("a shelf")
    def shelf(): pass

    @scenario("../shelves.feature", "Filling")
    def test_filling(): pass

    @pytest.mark.requirement("STOCK-99")
    def test_lost(): pass
"""


def test_a_clean_project_is_silent_and_whole_after_a_partial_run(service):
    service.aqe()
    service.edit("stock/client.py", "json.dumps(counts)", "json.dumps(counts, indent=2)")
    assert service.aqe().names == {"test_save"}
    found = service.json("requirements", "--base", "main")
    assert found["findings"] == []
    assert [(e["status"], e["is_reached"]) for e in found["requirements"]] == [
        ("passing", False),
        ("passing", False),
        ("passing", True),
    ]


def test_planted_faults(service):
    service.plugins.append("pytest_bdd.plugin")
    service.write(
        {"more-requirements.md": MORE, "shelves.feature": FEATURE, "tests/test_shelves.py": STEPS}
    )
    service.edit("stock/server.py", "120", "121")
    service.aqe()
    found = service.json("requirements", "--outlines", codes=(1,))
    assert {
        e["id"]: e["status"] for e in found["requirements"] if e["id"] not in ("STOCK-2", "STOCK-3")
    } == {
        "STOCK-1": "failing",
        "STOCK-7": "passing",
        **dict.fromkeys(("STOCK-4", "STOCK-5", "Emptying"), "untested"),
    }
    said = [
        e["message"] for e in found["findings"] if e["rule"].endswith(("untestable", "unknown"))
    ]
    assert said == [
        "tests/test_shelves.py::test_lost names STOCK-99",
        'STOCK-4: "fast" names no figure to measure against',
        'STOCK-4: "etc" leaves the list of cases open',
    ]
    outlines = Parser().parse(found["outlines"])["feature"]["children"]
    assert [each["scenario"]["tags"][0]["name"] for each in outlines] == ["@STOCK-4", "@STOCK-5"]
    service.write({"shelves.feature": "Feature: a\n  Scenario: b\n    Given c\n  nonsense"})
    assert "is not Gherkin" in service.json("requirements", codes=(2,))["error"]


def test_deep_markdown_is_read_in_bounds():
    text = ">" * 100_000 + " a\n\n- A-1: found"
    assert [each.id for each in reading.markdown("a.md", text, reading.ID)] == ["A-1"]
