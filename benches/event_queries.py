"""Queries on wide rows with long strings and skew, to check what TPC-H alone cannot."""

QUERIES = [
    "SELECT tenant, count(*), avg(latency) FROM events GROUP BY tenant ORDER BY tenant",
    "SELECT count(*), sum(c3) FROM events WHERE url LIKE '%/42/%'",
    "SELECT c8, count(*) AS n, sum(c2) FROM events GROUP BY c8 ORDER BY n DESC, c8 LIMIT 10",
    "SELECT url, count(*) AS n FROM events GROUP BY url ORDER BY n DESC, url LIMIT 10",
    "SELECT id, url, c19 FROM events ORDER BY id DESC LIMIT 10",
    "SELECT min(id), max(id), count(*) FROM events",
    "SELECT count(DISTINCT c9) FROM events WHERE cached",
    """SELECT tier, count(*), sum(c5) FROM events JOIN visitors ON events.session = visitors.session
       GROUP BY tier ORDER BY tier""",
    """SELECT tenant, max(url) FROM events WHERE id IN (SELECT event FROM visitors WHERE tier = 3)
       GROUP BY tenant ORDER BY tenant""",
    "SELECT id, session, url FROM events WHERE tenant = 'tenant-150' AND c1 = 3 ORDER BY id",
]
