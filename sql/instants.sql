-- Returns texts parsed to instants as a night would parse them, for guessing their format.
SELECT {parsed}::DOUBLE FROM texts
