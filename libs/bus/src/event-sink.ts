import { fromBinary } from "@bufbuild/protobuf";
import type { Bus } from "./bus.ts";
import { EVENT_STREAM, ensureStreams } from "./streams.ts";
import { subjects } from "./subjects.ts";

interface Published {
  position: number;
  tenant: string;
  type: string;
  traceparent: string;
  data: Uint8Array;
}

/**
 * The relay's end on JetStream. An event's sequence number there is its position in the log: the server refuses any
 * other, so the stream has no gap and no repeat, and its last sequence is the only cursor.
 */
export function createEventSink(bus: Bus): {
  lastPosition(): Promise<number>;
  publish(records: Published[]): Promise<void>;
} {
  return {
    async lastPosition() {
      const info = await bus.manager.streams.info(EVENT_STREAM).catch(async () => {
        await ensureStreams(bus.manager);
        return bus.manager.streams.info(EVENT_STREAM);
      });
      return info.state.last_seq;
    },
    async publish(records) {
      const sent = records.map(({ position, tenant, type, traceparent, data }) => {
        const subject = subjects.events(tenant, type);
        const event = { ...fromBinary(subject.schema, data), position: BigInt(position) };
        return bus.publish(subject, event, { traceparent, expect: { lastSequence: position - 1 } });
      });
      await Promise.all(sent);
    },
  };
}
