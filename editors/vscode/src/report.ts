// The part of `ttd test --json` that is read here, and the marks that it comes to.

export interface Place {
  file: string | null;
  line: number | null;
}

interface FailedTest {
  name: string;
  trace: string | null;
  failure: Place & { message: string };
  same_cause_as: string | null;
  confidence: string;
  suspects: (Place & { fix: string | null; reasons: string[] })[];
  findings: { kind: string; text: string; events: (Place & { role: string; position: string })[] }[];
}

export interface TestReport {
  tests: unknown[];
  failures: FailedTest[];
}

export interface Mark {
  place: Place;
  weight: "error" | "warning" | "information";
  message: string;
  related: { place: Place; message: string }[];
  /** The run to debug. */
  trace: string | null;
  /** The moment at which to open it, if not at its failure. */
  at?: string;
}

const MOST_SUSPECTS = 5;

export function marksOf({ name, trace, failure, same_cause_as, confidence, suspects, findings }: FailedTest): Mark[] {
  const failed: Mark = { place: failure, weight: "error", message: `${name} failed: ${failure.message}`, related: [], trace };
  if (same_cause_as !== null) {
    return [failed];
  }
  const marks: Mark[] = [failed];
  for (const { kind, text, events } of findings) {
    const [first, ...others] = events;
    const related = others.map((place): Mark["related"][number] => ({ place, message: place.role }));
    marks.push({ place: first ?? failure, weight: "error", message: `${kind} in ${name}: ${text}`, related, trace, at: first?.position });
  }
  for (const [index, place] of suspects.slice(0, MOST_SUSPECTS).entries()) {
    const rank = index === 0 ? `the first suspect for ${name}, with ${confidence} confidence` : `suspect ${String(index + 1)} for ${name}`;
    const message = `${place.fix ?? place.reasons.join("; ")} (${rank})`;
    const at = place.file === null ? undefined : `${place.file}:${String(place.line)}#last`;
    marks.push({ place, weight: index === 0 ? "warning" : "information", message, related: [], trace, at });
  }
  return marks;
}
