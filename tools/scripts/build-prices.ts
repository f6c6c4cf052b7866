// Packs the list prices, for wrangler.toml and the package to import. Wrangler runs this before it bundles.
import { writeIfChanged } from "./lib/build-files.ts";
import { packPriceList } from "./lib/price-list.ts";

writeIfChanged("dist/prices.js", await packPriceList());
