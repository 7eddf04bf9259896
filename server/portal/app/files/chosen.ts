/** What the user has picked or dropped. */

/** Without a file, it is a folder. */
export interface Chosen {
  path: string;
  file?: File;
}

export function chosenIn({ files }: HTMLInputElement): Chosen[] {
  return Array.from(files ?? [], (file) => ({ path: file.webkitRelativePath || file.name, file }));
}

async function walk(entry: FileSystemEntry, found: Chosen[]): Promise<void> {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) {
    found.push({
      path,
      file: await new Promise((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject)),
    });
    return;
  }
  found.push({ path });
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  for (;;) {
    const children = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (children.length === 0) return;
    for (const child of children) await walk(child, found);
  }
}

export async function droppedIn({ items }: DataTransfer): Promise<Chosen[]> {
  // The items are gone once the event has been handled.
  const dropped = Array.from(items, (item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const found: Chosen[] = [];
  for (const { entry, file } of dropped) {
    if (entry) await walk(entry, found);
    else if (file) found.push({ path: file.name, file });
  }
  return found;
}
