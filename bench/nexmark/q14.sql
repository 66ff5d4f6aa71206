-- The bids in a range of prices, with some calculations.
-- Adapted: REPLACE counts a letter, in place of a user-defined function.
SELECT auction, bidder, 0.908 * price AS euros,
  CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day' WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'night' ELSE 'other' END AS time_of_day,
  ts, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS letters_c
FROM bids
WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000
