"""Write a Bill as CycloneDX 1.6. It has no date and no random part, so it can be compared."""

import json
import uuid
from typing import Any

from cachesvc import __version__
from cachesvc.service.sbom.bill import Bill, Component

_LONGEST_VERSION = 1024  # by the schema


def document(bill: Bill, root: str) -> dict[str, Any]:
    refs = sorted(bill.components)
    tool = {"type": "application", "name": "cachesvc", "version": __version__}
    metadata = {
        "tools": {"components": [tool]},
        "component": _component(bill.components[root]),
        "properties": [{"name": "cachesvc:note", "value": note} for note in bill.notes],
    }
    body = {
        "version": 1,
        "metadata": _filled(metadata),
        "components": [_component(bill.components[ref]) for ref in refs if ref != root],
        # An empty list would say that a component is known to need nothing.
        "dependencies": [
            {"ref": ref, "dependsOn": sorted(bill.needs[ref])} for ref in refs if ref in bill.needs
        ],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(body))
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn, **body}


def _component(component: Component) -> dict[str, Any]:
    return _filled(
        {
            "bom-ref": component.ref,
            "type": component.type,
            "group": component.group,
            "name": component.name or component.ref,
            "version": component.version[:_LONGEST_VERSION],
            "purl": component.purl,
            "scope": component.scope,
            "hashes": [
                {"alg": name.replace("sha", "SHA-"), "content": digits}
                for name, digits in sorted(component.hashes)
            ],
            "licenses": component.license and [{"expression": component.license}],
            "properties": [
                {"name": f"cachesvc:{name}", "value": value}
                for name, value in sorted(component.facts)
            ],
        }
    )


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
