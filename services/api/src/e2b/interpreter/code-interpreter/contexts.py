"""A context is one Jupyter kernel, which runs one cell at a time."""

import asyncio
import os
import queue
import tempfile
import time

from jupyter_client import AsyncKernelManager

START_SECONDS = 600
KERNEL_ARGUMENTS = [
    "--IPKernelApp.extensions=paddock_kernel",
    "--InteractiveShell.colors=nocolor",
    "--HistoryManager.enabled=False",
]
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
}
KERNEL_ENDED = {
    "type": "error",
    "name": "KernelDied",
    "value": "the kernel has ended, by a restart, an exit or a lack of memory; its variables are gone",
    "traceback": "",
}


class Kernel:
    async def start(self, cwd):
        # Unix sockets, since a sandbox's ports may be public.
        self.folder = tempfile.TemporaryDirectory(prefix="kernel-")
        path = os.path.join(self.folder.name, "connection")
        self.manager = AsyncKernelManager(transport="ipc", ip=path, connection_file=f"{path}.json")
        await self.manager.start_kernel(cwd=cwd, extra_arguments=KERNEL_ARGUMENTS)
        self.client = self.manager.client()
        self.client.start_channels(hb=False, stdin=False)
        await self.client.wait_for_ready(timeout=START_SECONDS)
        return self

    async def kill(self):
        if self.manager.has_kernel:
            await self.manager.shutdown_kernel(now=True)

    async def close(self):
        await self.kill()
        self.client.stop_channels()
        self.folder.cleanup()

    async def run(self, code, metadata, is_wanted):
        """Yields E2B's events until the cell is over. A cell that is wanted no more is interrupted."""
        content = {"code": code, "silent": metadata is None, "allow_stdin": False, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata={"paddock": metadata})
        self.client.shell_channel.send(request)
        begun = interrupted = False
        while True:
            if begun and not interrupted and not is_wanted():
                interrupted = True
                await self.manager.interrupt_kernel()
            try:
                message = await self.client.get_iopub_msg(timeout=0.5)
            except queue.Empty:
                if await self.manager.is_alive():
                    continue
                yield KERNEL_ENDED
                return
            if message["parent_header"].get("msg_id") != request["msg_id"]:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            begun = True
            if event := event_of(message["msg_type"], message["content"]):
                yield event
        # The replies say nothing new, and would pile up.
        while await self.client.shell_channel.msg_ready():
            await self.client.get_shell_msg()


class Context:
    def __init__(self, name, cwd):
        self.view = {"id": name, "language": "python", "cwd": cwd}
        self.turn = asyncio.Lock()
        self.kernel = None
        self.removed = False

    async def run(self, code, metadata=None, is_wanted=lambda: True):
        async with self.turn:
            if self.removed:
                yield KERNEL_ENDED
            elif is_wanted():
                await self.revive()
                async for event in self.kernel.run(code, metadata, is_wanted):
                    yield event

    async def restart(self):
        """Ends the cell that is running, in place of waiting for it."""
        if self.kernel:
            await self.kernel.kill()
        async with self.turn:
            await self.revive()

    async def remove(self):
        self.removed = True
        await self.restart()

    async def revive(self):
        if self.kernel and (self.removed or not await self.kernel.manager.is_alive()):
            kernel, self.kernel = self.kernel, None
            await kernel.close()
        if not self.kernel and not self.removed:
            self.kernel = await Kernel().start(self.view["cwd"])


def event_of(kind, content):
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind == "error":
        traceback = "\n".join(content["traceback"])
        return {"type": "error", "name": content["ename"], "value": content["evalue"], "traceback": traceback}
    if kind not in ("execute_result", "display_data"):
        return None
    result = {"type": "result", "is_main_result": kind == "execute_result"}
    for mime_type, value in content["data"].items():
        if mime_type in FORMATS:
            result[FORMATS[mime_type]] = value
        else:
            result.setdefault("extra", {})[mime_type] = value
    # Clients expect a string without the quotes of its repr.
    text = result.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]
    return result
