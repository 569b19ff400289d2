import { dollars } from "@shop/format";

export const offer = (cents) => `Tea for ${dollars(cents)}`;
