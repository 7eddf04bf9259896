import { X } from 'lucide-preact';
import type { JSX } from 'preact';
import { counted, formatSize, sentenceOf } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { useStore } from '../store.ts';
import { type Upload, uploads } from './uploads.ts';

const FAILURES_SHOWN = 3;

function progressOf({ isOver, isWaiting, failures, files, sentBytes, totalBytes }: Upload): string {
  if (isOver)
    return failures.length > 0
      ? `${counted(failures.length, 'item')} could not be uploaded`
      : `Uploaded ${counted(files, 'file')}, ${formatSize(totalBytes)}`;
  return `${formatSize(sentBytes)} of ${formatSize(totalBytes)}${isWaiting ? '. Waiting for the server…' : ''}`;
}

export function UploadTray(): JSX.Element {
  return (
    <>
      {useStore(uploads).map((upload) => (
        <div key={upload} class={upload.failures.length > 0 ? 'notice bad' : 'notice'}>
          <div>
            <strong>{upload.name}</strong>
            {!upload.isOver && (
              <progress aria-label={`Upload of ${upload.name}`} max={upload.totalBytes || 1} value={upload.sentBytes} />
            )}
            <p role={upload.isOver ? 'status' : undefined}>{progressOf(upload)}</p>
            {upload.failures.slice(0, FAILURES_SHOWN).map(({ path, error }) => (
              <p key={path}>
                {path}: {sentenceOf(error)}
              </p>
            ))}
          </div>
          <Button
            kind="quiet"
            icon={X}
            label={upload.isOver ? 'Dismiss' : 'Stop the upload'}
            onClick={() => upload.dismiss()}
          />
        </div>
      ))}
    </>
  );
}
