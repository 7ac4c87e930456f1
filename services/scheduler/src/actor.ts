/** Who the log says did what the scheduler decides by itself. */
export const SCHEDULER = "service/scheduler";
