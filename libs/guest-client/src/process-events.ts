import { create } from "@bufbuild/protobuf";
import { type ProcessEvent, ProcessEventSchema } from "#proto/api/v1/process_pb";
import { Constant } from "#proto/guest/v1/agent_pb";
import { connect } from "./connection.ts";
import { type Call, encodeRequest, protocolError } from "./frames.ts";
import type { Dial } from "./guest-client.ts";
import { checkExit, checkProcess, expectFrame } from "./replies.ts";

const ACKNOWLEDGE_BYTES = BigInt(Constant.WINDOW_BYTES / 4);
const MAX_OFFSET = 2n ** 63n;
const MAX_UNSENT_BYTES = 64 * 1024;

export interface StreamOptions {
  dial: Dial;
  call: Call;
  id: string;
  from: { stdout: bigint; stderr: bigint };
  /** The stream ends after `started`. */
  detached: boolean;
  signal: AbortSignal;
}

/** Output is acknowledged only when the consumer comes back for more, so the consumer sets the command's pace. */
export async function* processEvents(options: StreamOptions): AsyncGenerator<ProcessEvent> {
  const request = encodeRequest(options.call);
  const connection = await connect(options.dial, options.signal);
  try {
    connection.send(request);
    const started = checkProcess(expectFrame(await connection.receive(), "started"), options.id);
    yield create(ProcessEventSchema, { kind: { case: "started", value: started } });
    if (options.detached) return;

    const next = { ...options.from };
    let acknowledged = next.stdout + next.stderr;
    for (;;) {
      const frame = await connection.receive();
      if (frame.case !== "stdout" && frame.case !== "stderr") {
        yield create(ProcessEventSchema, { kind: { case: "exited", value: checkExit(expectFrame(frame, "exited")) } });
        return;
      }
      const { offset, data } = frame.value;
      const end = offset + BigInt(data.length);
      if (offset < next[frame.case] || end === next[frame.case] || end > MAX_OFFSET) {
        throw protocolError("output out of order");
      }
      next[frame.case] = end;
      yield create(ProcessEventSchema, { kind: { case: frame.case, value: frame.value } });
      if (next.stdout + next.stderr - acknowledged >= ACKNOWLEDGE_BYTES) {
        // An honest agent reads acknowledgements at once. They must not pile up here for one that doesn't.
        if (connection.unsentBytes() > request.length + MAX_UNSENT_BYTES)
          throw protocolError("output, but reads nothing");
        const value = { stdoutOffset: next.stdout, stderrOffset: next.stderr };
        connection.send(encodeRequest({ case: "acknowledge", value }));
        acknowledged = next.stdout + next.stderr;
      }
    }
  } finally {
    connection.close();
  }
}
