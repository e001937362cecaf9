"""Programs' reports: whatever is kept stays within bounds, and reads back the same."""

from strixcore.engine.terminal.reports import PREFIX, Records, encode, parse

WORDS = [
    *(b"state=" + each for each in b"idle working blocked done error clear".split()),
    *(b":", b"\n", b"id=", b"a/b", b"kind=permission", b"app=", b"msg=", b"title=", b"progress="),
]
SEEDS = [
    b"state=blocked:kind=question:app=x:msg=SGk=\nstate=working:id=a/b:progress=50",
    b"state=done:id=a:title=w6k\nstate=clear:id=a",
]


def check(data):
    records = Records()
    for body in data.split(b"\n"):
        records.take(body, 0)
        name, record = parse(body) or ("", None)
        if record:
            assert min(record.message or " ") >= " "
            assert parse(encode(name, record)[2 + len(PREFIX) : -2]) == (name, record)
    assert len(records.saved()) <= 256
    assert Records(records.saved()).sequence() == records.sequence()
