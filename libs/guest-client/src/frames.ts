import { create, fromJsonString, type MessageInitShape, toJsonString } from "@bufbuild/protobuf";
import { PaddockError } from "#errors";
import { Constant, FrameKind, type Reply, ReplySchema, RequestSchema } from "#proto/guest/v1/agent_pb";

export type Call = NonNullable<MessageInitShape<typeof RequestSchema>["call"]>;

export interface OutputFrame {
  case: "stdout" | "stderr";
  value: { offset: bigint; data: Uint8Array };
}

export type Frame = Reply["kind"] | OutputFrame;

export const HEADER_BYTES = 5;
const OFFSET_BYTES = 8;

export function encodeFrame(kind: FrameKind, payload: Uint8Array): Buffer {
  const header = Buffer.from([kind, 0, 0, 0, 0]);
  header.writeUInt32BE(payload.length, 1);
  return Buffer.concat([header, payload]);
}

export function encodeRequest(call: Call): Buffer {
  const payload = Buffer.from(toJsonString(RequestSchema, create(RequestSchema, { call })));
  if (payload.length > Constant.REQUEST_BYTES) {
    throw new PaddockError("limit_exceeded", "the command and its environment are over 8 MiB; use stdin or a file");
  }
  return encodeFrame(FrameKind.MESSAGE, payload);
}

/** Checks a header before any of its payload is read, and returns the payload's size. */
export function payloadBytes(header: Buffer): number {
  const [kind, size] = [header.readUInt8(0), header.readUInt32BE(1)];
  const isOutput = kind === FrameKind.STDOUT || kind === FrameKind.STDERR;
  if (isOutput && size >= OFFSET_BYTES && size <= OFFSET_BYTES + Constant.OUTPUT_BYTES) return size;
  if (kind === FrameKind.MESSAGE && size <= Constant.REPLY_BYTES) return size;
  throw protocolError(`a frame of kind ${kind} and ${size} bytes`);
}

export function decodeFrame(header: Buffer, payload: Buffer): Frame {
  if (header[0] !== FrameKind.MESSAGE) {
    const value = { offset: payload.readBigUInt64BE(0), data: payload.subarray(OFFSET_BYTES) };
    return { case: header[0] === FrameKind.STDOUT ? "stdout" : "stderr", value };
  }
  try {
    return fromJsonString(ReplySchema, payload.toString(), { ignoreUnknownFields: true }).kind;
  } catch {
    // The parser's own message would quote the guest.
    throw protocolError("a malformed message");
  }
}

export function protocolError(what: string): PaddockError {
  return new PaddockError("guest_failed", `the guest agent sent ${what}; stop and wake the sandbox, or replace it`);
}
