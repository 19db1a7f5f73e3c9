-- Texts read as times in the way that a night would, for guessing their format.
SELECT {parsed}::DOUBLE FROM texts
