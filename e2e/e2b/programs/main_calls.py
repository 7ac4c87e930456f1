import asyncio
import io
import time
import urllib.request
from contextlib import contextmanager

import e2b
from e2b import AsyncSandbox, PtySize, Sandbox, SandboxQuery

PATIENT = {"timeout": 900, "request_timeout": 300}


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}")


def use_sync():
    box = Sandbox.create(metadata={"client": "py thon%"}, envs={"MINE": "own"}, **PATIENT)
    assert box.commands.run("echo $MINE").stdout == "own\n"
    with raises(e2b.CommandExitException):
        box.commands.run("exit 3")
    cat = box.commands.run("cat", background=True, stdin=True)
    assert [each.pid for each in box.commands.list()] == [cat.pid]
    box.commands.send_stdin(cat.pid, "fed")
    box.commands.close_stdin(cat.pid)
    assert cat.wait().stdout == "fed"

    shell = box.pty.create(PtySize(rows=24, cols=80))
    box.pty.resize(shell.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(shell.pid, b"stty size; exit\n")
    screen = []
    shell.wait(on_pty=screen.append)
    assert b"30 100" in b"".join(screen)

    assert box.files.make_dir("dir")
    watch = box.files.watch_dir("dir")
    box.files.write("dir/text", "é", metadata={"by": "me"})
    box.files.write_files([{"path": "dir/sub/a", "data": b"\0\xff"}, {"path": "dir/b", "data": io.BytesIO(b"b")}])
    assert box.files.read("dir/text") == "é"
    assert box.files.read("dir/sub/a", format="bytes") == b"\0\xff"
    assert b"".join(box.files.read("dir/b", format="stream")) == b"b"
    assert box.files.get_info("dir/text").metadata == {"by": "me"}
    box.files.rename("dir/b", "dir/c")
    box.files.remove("dir/c")
    assert [each.name for each in box.files.list("dir")] == ["sub", "text"]
    changes = []
    for _ in range(300):
        changes += [(each.type.value, each.name) for each in watch.get_new_events()]
        if ("remove", "c") in changes:
            break
        time.sleep(0.1)
    assert ("rename", "b") in changes and ("remove", "c") in changes, changes
    watch.stop()
    with raises(e2b.FileNotFoundException):
        box.files.read("nil")
    assert urllib.request.urlopen(box.download_url("dir/text")).read().decode() == "é"

    box.set_timeout(800)
    box.update_network({"allow_out": ["api.test"], "deny_out": [e2b.ALL_TRAFFIC]})
    assert box.get_info().network["allow_out"] == ["api.test"]
    assert box.get_metrics()[0].cpu_count == 1
    found = Sandbox.list(SandboxQuery(metadata={"client": "py thon%"})).next_items()
    assert [each.sandbox_id for each in found] == [box.sandbox_id]
    box.pause()
    assert not box.is_running()
    print("sync done")
    return box.sandbox_id


async def use_async(sandbox_id):
    box = await AsyncSandbox.connect(sandbox_id, **PATIENT)
    assert await box.files.read("dir/text") == "é"
    changed = asyncio.Event()
    watch = await box.files.watch_dir("dir", on_event=lambda event: changed.set())
    await box.files.write("dir/more", "more")
    await asyncio.wait_for(changed.wait(), 60)
    await watch.stop()
    sleeper = await box.commands.run("sleep 600", background=True)

    [child] = await box.fork(**PATIENT)
    assert await child.commands.kill(sleeper.pid)
    assert (await child.commands.run("cat dir/more")).stdout == "more"
    assert await child.kill() and await box.kill()
    with raises(e2b.SandboxNotFoundException):
        await box.get_info()

    fresh = await AsyncSandbox.create(**PATIENT)
    assert (await fresh.get_info()).state.value == "running"
    assert await fresh.kill()
    print("async done")


asyncio.run(use_async(use_sync()))
