// The findings and refusals of a period, as marks for the timeline.

import { seconds, words } from "./format.js";

const MAX_MARKS = 300;
const MAX_SEARCHED_ENTRIES = 200_000;

/** Each mark has its `seconds`, a `title`, and the `place` that explains it. A finding lasts `until` it cleared. */
export async function loadMarks(get, { points }, agent) {
  const [first, last] = [points[0].position, points.at(-1).position];
  const from = Math.max(first, last - MAX_SEARCHED_ENTRIES + 1);
  const period = { from, to: last, agent, limit: MAX_MARKS };
  const [history, log] = await Promise.all([
    get("v1/findings/history", period),
    get("v1/events", { ...period, refused: true, order: "newest" }),
  ]);
  const finding = history.findings.map((each) => ({
    seconds: seconds(each.since),
    until: each.cleared_at ? seconds(each.cleared_at) : Infinity,
    title: `${words(each.code)}: ${each.subject}`,
    place: { view: "findings", at: each.position, agent, from: null },
  }));
  const refusal = log.entries.toReversed().map((entry) => {
    const event = entry.events.find((each) => each.type === "request_refused");
    return {
      seconds: seconds(entry.time),
      title: `refused${event.agent ? ` on ${event.agent}` : ""}: ${words(event.code)}`,
      place: { view: "log", at: entry.position, refused: true, agent, from: null },
    };
  });
  return { finding, refusal, partial: from > first || log.more || history.total > history.findings.length };
}
