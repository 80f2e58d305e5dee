"""The controls of SOC 2 and the GDPR on which our findings bear. The mapping is a judgement."""

from typing import NamedTuple

CODE, PACKAGES, SITE = "files", "packages", "URLs"
"""The parts of an audit, by the metric that each gives."""
_INJECTION = (22, 78, 79, 89, 90, 94, 502, 601, 611, 643, 918, 1336)
_CRYPTOGRAPHY = (326, 327, 328, 330, 347)
_IN_TRANSIT = (295, 319, 614)


class Control(NamedTuple):
    framework: str
    id: str
    topic: str
    parts: tuple[str, ...]
    weaknesses: tuple[int, ...] | None
    """By their CWE numbers. None for all."""
    beyond: str
    """What the control also asks for, and no scan can show."""


CONTROLS = (
    Control(
        "SOC 2", "CC6.1", "Logical access to protected information", (CODE, SITE),
        (798, 1004, 1275, *_CRYPTOGRAPHY), "who has access, how it is reviewed, and key management",
    ),
    Control(
        "SOC 2", "CC6.6", "Threats from outside the system", (CODE, SITE),
        (*_INJECTION, 200, 489, 693, 942, 1021), "firewalls, and authentication at the boundary",
    ),
    Control(
        "SOC 2", "CC6.7", "Information in transit", (CODE, SITE), _IN_TRANSIT,
        "removable media, devices, and links between services",
    ),
    Control(
        "SOC 2", "CC6.8", "Unauthorised or malicious software", (CODE, PACKAGES),
        (94, 502, 1395), "who may install software, and malware detection",
    ),
    Control(
        "SOC 2", "CC7.1", "Finding vulnerabilities", (CODE, PACKAGES, SITE), None,
        "scans of the infrastructure, and how soon faults are mended",
    ),
    Control(
        "GDPR", "Art. 5(1)(f)", "Integrity and confidentiality", (CODE, SITE),
        (*_INJECTION, 798, 942), "which data is personal, and organisational measures",
    ),
    Control(
        "GDPR", "Art. 25", "Protection by design and by default", (CODE, SITE),
        (200, 489, 614, 942, 1004, 1275), "data minimisation, and retention",
    ),
    Control(
        "GDPR", "Art. 32(1)(a)", "Pseudonymisation and encryption", (CODE, SITE),
        (*_CRYPTOGRAPHY, *_IN_TRANSIT), "pseudonymisation, and encryption at rest",
    ),
    Control(
        "GDPR", "Art. 32(1)(d)", "Regular testing of the measures", (CODE, PACKAGES, SITE), None,
        "that the tests are regular, and that someone acts on them",
    ),
)  # fmt: skip
