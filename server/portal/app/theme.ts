import { Store } from './store.ts';

export const THEMES = { system: 'As the system', light: 'Light', dark: 'Dark' };

export const theme = new Store((localStorage.getItem('theme') ?? 'system') as keyof typeof THEMES);

function apply(): void {
  document.documentElement.dataset.theme = theme.value;
  localStorage.setItem('theme', theme.value);
}

theme.subscribe(apply);
apply();
