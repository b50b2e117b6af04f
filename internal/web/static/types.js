// @ts-check
// The JSON of ui/view and ui/pair. Only type checkers read this file.

/** @typedef {"down" | "lossy" | "slow" | "healthy" | "not measured"} State */
/** @typedef {{src: string, dst: string, rail?: string, probe?: string, path?: number}} LinkName */
/** @typedef {{first: string, last: string, label: string, nodes: number, notes?: string, text: string, current?: boolean}} Part */
/** @typedef {{state: State, shade?: number, figure?: string, text: string, only?: LinkName}} Cell */
/** @typedef {LinkName & {state: State, share: string, worst: string}} BadPair */
/** @typedef {{since: string, until: string}} Period */
/** @typedef {{name: string, faulty?: boolean}} Drawn */
/** @typedef {{upper: Drawn[], lower: Drawn[], cables: (Drawn & {lower: number, upper: number})[]}} Surroundings */
/** @typedef {{first?: string, last?: string, link?: LinkName, around?: Surroundings}} Target */
/** @typedef {{node: string, rail?: string, kind?: string, why: string}} Unproven */
/** @typedef {{nodes: string[], pairs_probed: string[][], unproven: Unproven[]}} Focus */

/**
 * @typedef {object} Finding
 * @property {string} id
 * @property {string} scope
 * @property {string} [node]
 * @property {string} [src]
 * @property {string} symptom
 * @property {string} summary
 * @property {string} began
 * @property {string} [ended]
 * @property {string[] | null} evidence
 * @property {string} next
 * @property {boolean} [maintenance]
 */

/**
 * @typedef {object} Diagnosis
 * @property {string} time
 * @property {string} [until]
 * @property {Finding[]} findings
 * @property {number} nodes_asked
 * @property {number} nodes_answered
 * @property {number} links
 * @property {boolean} conclusive
 * @property {string[]} blind
 * @property {Focus} [focus]
 */

/**
 * @typedef {object} Port
 * @property {string} rail
 * @property {number} rank
 * @property {string} [device]
 * @property {string} [detail]
 * @property {number} [bandwidth_ratio]
 * @property {number} [latency_ratio]
 * @property {number} [loss]
 * @property {string[]} [findings]
 * @property {boolean} [busy]
 */

/**
 * @typedef {object} NodeView
 * @property {string} name
 * @property {boolean} [unknown]
 * @property {boolean} [excluded]
 * @property {string} [group]
 * @property {boolean} [maintenance]
 * @property {{reason: string, detail?: string}} [silence]
 * @property {Port[]} [ports]
 * @property {number} [ranked]
 * @property {{name: string, out: Cell | null, in: Cell | null}[]} [peers]
 */

/**
 * @typedef {object} View
 * @property {string} from
 * @property {number} refresh_seconds
 * @property {Period} [window]
 * @property {string[]} [unplaced]
 * @property {string[]} names
 * @property {NodeView} [node]
 * @property {Diagnosis} diagnosis
 * @property {string} [rules_out]
 * @property {Target[]} targets
 * @property {string[] | null} rails
 * @property {string[] | null} probes
 * @property {string} total
 * @property {string} figures
 * @property {Part} rows_of
 * @property {Part} columns_of
 * @property {Part[]} rows
 * @property {Part[]} columns
 * @property {(Cell | null)[][]} cells
 * @property {BadPair[]} bad
 * @property {number} bad_pairs
 */

/** @typedef {{state: string, reason?: string, began: string, ended?: string, unfinished?: boolean, count?: number, level?: number, usual?: number}} Episode */
/** @typedef {{ago: number, level: number}} Point */

/**
 * @typedef {object} Link
 * @property {string} src_rail
 * @property {string} dst_rail
 * @property {string} probe
 * @property {string} kind
 * @property {number} path
 * @property {"up" | "down" | "skipped" | "pending"} state
 * @property {string} [reason]
 * @property {string} [detail]
 * @property {string} since
 * @property {number} attempts
 * @property {number} failures
 * @property {number} stalls
 * @property {number} skips
 * @property {number} [recent_latency_seconds]
 * @property {number} [last_bandwidth_bytes_per_second]
 * @property {number} [last_cm_setup_seconds]
 * @property {number} [usual]
 * @property {number[]} [samples]
 * @property {Point[]} [history]
 * @property {Episode[]} [episodes]
 */

/**
 * @typedef {object} Pair
 * @property {string} src
 * @property {string} dst
 * @property {string} time
 * @property {number} refresh_seconds
 * @property {Period} [window]
 * @property {Period[]} [watched]
 * @property {Period[]} [gaps]
 * @property {Link[] | null} links
 * @property {State[]} states
 * @property {boolean} reverse
 * @property {boolean} [present_only]
 */

export {};
