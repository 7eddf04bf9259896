import { FilePlus, FolderInput, FolderOpen, FolderPlus, FolderUp, Trash2, Upload } from 'lucide-preact';
import type { JSX } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import type { Entry } from '../../../../protocol/files.ts';
import { list } from '../api.ts';
import { counted } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { ask } from '../parts/dialog.tsx';
import { Empty, Loaded, Page } from '../parts/layout.tsx';
import { tell } from '../parts/notices.tsx';
import { href } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { useLive } from '../use-live.ts';
import { askForFile, askForFolder, askToDelete, askToMove, DownloadLink } from './actions.tsx';
import { type Chosen, chosenIn, droppedIn } from './chosen.ts';
import { FileTable } from './file-table.tsx';
import { FileView } from './file-view.tsx';
import { Leftovers } from './leftovers.tsx';
import { join, nameOf, tidy } from './paths.ts';
import { startUpload } from './uploads.ts';

/** A larger folder is listed again only after a change made here. */
const MOST_WATCHED = 2000;

function Trail({ path }: { path: string }): JSX.Element {
  const names = path.split('/');
  return (
    <nav class="trail" aria-label="Folders above">
      {names.map((_, depth) => {
        const above = names.slice(0, depth).join('/');
        return (
          <a key={above} href={href('files', { path: above })}>
            {nameOf(above) || 'Files'}
          </a>
        );
      })}
    </nav>
  );
}

function upload(folder: string, entries: Entry[], chosen: Chosen[]): void {
  const tops = new Set(chosen.map(({ path }) => path.split('/')[0]));
  const taken = entries.filter(({ path }) => tops.has(path));
  if (taken.length === 0) startUpload(folder, chosen, false);
  else {
    ask({
      title: taken.length === 1 ? `“${taken[0]?.path}” is here already` : `${taken.length} of these are here already`,
      text: 'Files of the same name will be replaced, unless their size and time are the same too.',
      action: 'Replace',
      isDangerous: true,
      carryOut: () => startUpload(folder, chosen, true),
    });
  }
}

function Picker({ ofFolder, onChosen }: { ofFolder?: boolean; onChosen(chosen: Chosen[]): void }): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const open = (): void => {
    if (input.current) Object.assign(input.current, { webkitdirectory: ofFolder, value: '' }).click();
  };
  return (
    <>
      <input ref={input} type="file" hidden multiple onChange={(event) => onChosen(chosenIn(event.currentTarget))} />
      <Button kind={ofFolder ? undefined : 'primary'} icon={ofFolder ? FolderUp : Upload} onClick={open}>
        {ofFolder ? 'Upload folder' : 'Upload files'}
      </Button>
    </>
  );
}

function FolderView({ folder, entries }: { folder: string; entries: Entry[] }): JSX.Element {
  const [filter, setFilter] = useState('');
  const [picked, setPicked] = useState(new Set<string>());
  const [isDragging, setDragging] = useState(false);
  const shown = useMemo(
    () => entries.filter(({ path }) => path.toLowerCase().includes(filter.toLowerCase())),
    [entries, filter],
  );
  const paths =
    picked.size > 0 ? shown.filter(({ path }) => picked.has(path)).map(({ path }) => join(folder, path)) : [];
  const drag = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    setDragging(event.type === 'dragover');
    if (event.type === 'drop') droppedIn(event.dataTransfer).then((chosen) => upload(folder, entries, chosen), tell);
  };
  return (
    <section
      class={isDragging ? 'card dropping' : 'card'}
      aria-label="Folder"
      onDragOver={drag}
      onDragLeave={drag}
      onDrop={drag}
    >
      <div class="card-head">
        <input
          type="search"
          aria-label="Filter by name"
          placeholder="Filter by name"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        <span class="muted">
          {paths.length > 0 ? `${counted(paths.length, 'item')} selected` : counted(shown.length, 'item')}
        </span>
        <div class="actions">
          <Button icon={FolderInput} disabled={paths.length === 0} onClick={() => askToMove(paths)}>
            Move
          </Button>
          <Button icon={Trash2} disabled={paths.length === 0} onClick={() => askToDelete(paths)}>
            Delete
          </Button>
        </div>
      </div>
      {shown.length > 0 ? (
        <FileTable folder={folder} entries={shown} picked={picked} setPicked={setPicked} />
      ) : (
        <Empty icon={FolderOpen} title={filter ? 'No name matches' : 'This folder is empty'}>
          Drop files or folders here to upload them.
        </Empty>
      )}
    </section>
  );
}

export function FilesPage({ query }: PageProps): JSX.Element {
  const path = tidy(query.path ?? '');
  const live = useLive(
    path,
    async () => {
      const entries = await list(path, 'children');
      return { self: entries.shift() as Entry, entries };
    },
    ({ entries }) => entries.length <= MOST_WATCHED,
  );
  const { self, entries = [] } = live.value ?? {};
  const onChosen = (chosen: Chosen[]): void => upload(path, entries, chosen);
  const actions =
    self?.type === 'folder' ? (
      <>
        <Button icon={FilePlus} onClick={() => askForFile(path)}>
          New file
        </Button>
        <Button icon={FolderPlus} onClick={() => askForFolder(path, entries)}>
          New folder
        </Button>
        <Picker ofFolder onChosen={onChosen} />
        <Picker onChosen={onChosen} />
      </>
    ) : (
      self && <DownloadLink path={path} isSpeltOut />
    );
  return (
    <Page title={nameOf(path) || 'Files'} above={path && <Trail path={path} />} actions={actions}>
      {self?.type === 'folder' && <Leftovers />}
      <Loaded live={live}>
        {({ self }) =>
          self.type === 'file' ? <FileView path={path} file={self} /> : <FolderView folder={path} entries={entries} />
        }
      </Loaded>
    </Page>
  );
}
