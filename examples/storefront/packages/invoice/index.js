import { dollars } from "@shop/format";

export const line = (name, cents) => `${name}: ${dollars(cents)}`;
