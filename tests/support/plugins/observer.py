"""A pytest plugin that notes from the outside which tests ran, and what they compared."""

import json

seen = {"ran": {}, "failed": {}, "compared": {}}


def pytest_runtest_logreport(report):
    seen["ran"][report.nodeid] = None
    if report.failed:
        seen["failed"][report.nodeid] = None
    if report.failed and hasattr(report.longrepr, "reprcrash"):
        seen["compared"][report.nodeid] = report.longrepr.reprcrash.message.partition("\n")[0]


def pytest_collectreport(report):
    if report.failed:
        seen["failed"][report.nodeid] = None


def pytest_unconfigure(config):
    if not hasattr(config, "workerinput"):
        print("\nOBSERVED " + json.dumps(seen))
