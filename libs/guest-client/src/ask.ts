import type { Process } from "#proto/api/v1/process_pb";
import { Constant, FrameKind } from "#proto/guest/v1/agent_pb";
import { connect } from "./connection.ts";
import { type Call, encodeFrame, encodeRequest, type Frame, protocolError } from "./frames.ts";
import type { Dial } from "./guest-client.ts";
import { checkProcess, expectFrame } from "./replies.ts";

export async function listProcesses(dial: Dial, signal: AbortSignal): Promise<Process[]> {
  const connection = await connect(dial, signal);
  try {
    connection.send(encodeRequest({ case: "listProcesses", value: {} }));
    const processes: Process[] = [];
    while (processes.length <= Constant.LISTED) {
      const frame = await connection.receive();
      if (frame.case === "done") return processes;
      processes.push(checkProcess(expectFrame(frame, "listed")));
    }
    throw protocolError("too long a list of processes");
  } finally {
    connection.close();
  }
}

/** The request is made after the dial, so that a time in it is fresh. */
export async function ask(dial: Dial, call: () => Call, signal: AbortSignal, input?: Uint8Array): Promise<Frame> {
  const connection = await connect(dial, signal);
  try {
    connection.send(encodeRequest(call()));
    if (input) connection.send(encodeFrame(FrameKind.STDIN, input));
    return await connection.receive();
  } finally {
    connection.close();
  }
}
