#define INSERTS_LATE 0
#define BEFORE_ENABLE(fid) (void)(fid)

static struct fid_av *av;
static fi_addr_t addresses[RANKS];

static fi_addr_t peer(int r)
{
	if (addresses[r] == FI_ADDR_NOTAVAIL)
		CHECK(fi_av_insert(av, ranks[r].name, 1, &addresses[r], 0, NULL));
	return addresses[r];
}

static void open_endpoint(const char *own_host, const char *server_host)
{
	struct fi_av_attr attr = {.type = FI_AV_UNSPEC};
	size_t size = sizeof(ranks->name);

	(void)server_host;
	open_fabric(FI_EP_RDM, own_host, NULL, own_host ? FI_SOURCE : 0);
	CHECK(fi_av_open(domain, &attr, &av, NULL));
	CHECK(fi_endpoint(domain, info, &ep, NULL));
	CHECK(fi_ep_bind(ep, &av->fid, 0));
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	BEFORE_ENABLE(&ep->fid);
	CHECK(fi_enable(ep));
	CHECK(fi_getname(&ep->fid, ranks[rank].name, &size));
	share(ranks, sizeof(*ranks));
	memset(addresses, 0xff, sizeof(addresses));
	for (int r = 0; !INSERTS_LATE && r < RANKS; r++)
		if (r != rank)
			peer(r);
}
