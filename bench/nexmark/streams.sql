WITH persons AS (
  SELECT e.person.id AS id, e.person.name AS name, e.person.city AS city, e.person.state AS state, ts
  FROM events AS e WHERE event_type = 0
), auctions AS (
  SELECT e.auction.id AS id, e.auction.item_name AS item_name, e.auction.description AS description,
    e.auction.initial_bid AS initial_bid, e.auction.reserve AS reserve, e.auction.expires AS expires,
    e.auction.seller AS seller, e.auction.category AS category, e.auction.extra AS extra, ts
  FROM events AS e WHERE event_type = 1
), bids AS (
  SELECT e.bid.auction AS auction, e.bid.bidder AS bidder, e.bid.price AS price, e.bid.channel AS channel,
    e.bid.url AS url, e.bid.extra AS extra, ts, pt
  FROM events AS e WHERE event_type = 2
)
