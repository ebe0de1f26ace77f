"""The check of this machine's hub, if it has one."""

import anyio

from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, fail, ok, skip, warn
from bridge.fleet import finding, hub_server, portability, records
from protocol.errors import Refused


def hub(facts: PairFacts) -> Diagnosis:
    pair = facts.pair
    try:
        if not (record := records.load(records.hub_file(pair.base), records.Hub)) or record.stopped:
            return skip("There is none, so tasks run on this machine alone.")
        finding.require_client()
    except Refused as refusal:
        return fail("Workers cannot be used.", str(refusal))
    from bridge.fleet.hub import status

    found = anyio.run(status, record, records.load(records.project_file(pair), str) or "none")
    if found.trouble:
        remedy = "Run `abg hub start`." if record.listen else "Ask whoever runs it, or run `abg hub stop`."
        return fail(f"The hub at {record.url} cannot be reached: {found.trouble}.", remedy)
    faults = {
        f"{worker.name}: {trouble}": "Mend that on the worker."
        for worker in found.workers
        for trouble in worker.troubles
    }
    if found.server_version and (text := hub_server.lacks_fixes(found.server_version)):
        faults[text] = "Install a newer one from https://nats.io/download, then `abg hub stop` and `abg hub start`."
    if record.workers and (text := portability.obstacle(pair.cwd)):
        faults["This project's tasks stay on this machine."] = text
    if faults:
        return warn(" ".join(faults), " ".join(dict.fromkeys(faults.values())))
    present = sum(worker.presence == "present" for worker in found.workers)
    return ok(f"At {record.url}, with {present} of {len(found.workers)} workers present.")
