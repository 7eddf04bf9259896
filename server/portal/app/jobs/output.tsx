import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type JobDetail, LOG_HEADERS } from '../../../../protocol/jobs/api.ts';
import { request, withQuery } from '../api.ts';
import { Choice } from '../parts/controls.tsx';
import { Card, Empty, Loaded } from '../parts/layout.tsx';
import { TextView } from '../parts/text.tsx';
import { useLive } from '../use-live.ts';

const KEPT_BYTES = 128 * 1024;
const STREAMS = { stdout: 'Output', stderr: 'Errors' };
/** A terminal's colours and cursor movements. */
const ESCAPES = new RegExp(`${'\x1b'}\\[[\\d;?]*[A-Za-z]`, 'g');

interface Tail {
  bytes: Uint8Array<ArrayBuffer>;
  end: number;
  isComplete: boolean;
}

async function extend(url: string, attempt: number, before?: Tail): Promise<Tail> {
  const response = await request(withQuery(url, { attempt, offset: before?.end, tail: KEPT_BYTES }));
  const [fresh, start] = [await response.arrayBuffer(), Number(response.headers.get(LOG_HEADERS.offset))];
  const joined = await new Blob(before?.end === start ? [before.bytes, fresh] : [fresh])
    .slice(-KEPT_BYTES)
    .arrayBuffer();
  return {
    bytes: new Uint8Array(joined),
    end: start + fresh.byteLength,
    isComplete: response.headers.get(LOG_HEADERS.complete) === 'true',
  };
}

export function Output({ job: { id, attempts } }: { job: JobDetail }): JSX.Element {
  const [stream, setStream] = useState<keyof typeof STREAMS>('stdout');
  const [chosen, setChosen] = useState<number>();
  const [url, attempt] = [`/api/jobs/${id}/logs/${stream}`, chosen ?? attempts];
  const live = useLive<Tail>(
    `${url} ${attempt}`,
    (before) => extend(url, attempt, before),
    ({ isComplete }) => !isComplete,
  );
  const actions = (
    <>
      {attempts > 1 && (
        <select aria-label="Attempt" value={attempt} onChange={(event) => setChosen(Number(event.currentTarget.value))}>
          {Array.from({ length: attempts }, (_, index) => index + 1).map((number) => (
            <option key={number} value={number}>
              Attempt {number}
            </option>
          ))}
        </select>
      )}
      <Choice label="Stream" options={STREAMS} value={stream} onChoice={setStream} />
    </>
  );
  return (
    <Card title="What it prints" actions={actions}>
      <Loaded live={live}>
        {({ bytes, end, isComplete }) => (
          <>
            {end > bytes.length && (
              <p class="inset muted">
                This is only the end.{' '}
                <a href={withQuery(url, { attempt })} download={`${id}.${stream}`}>
                  Download all of it
                </a>
                .
              </p>
            )}
            {end > 0 ? (
              <TextView
                label={STREAMS[stream]}
                text={new TextDecoder().decode(bytes).replace(ESCAPES, '')}
                followsEnd
              />
            ) : (
              <Empty title={isComplete ? 'Nothing was printed here' : 'Nothing yet'} />
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
