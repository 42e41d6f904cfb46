#define BEFORE_ENABLE(fid) (void)(fid)
#define peer(r) FI_ADDR_UNSPEC

static void open_endpoint(const char *own_host, const char *server_host)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fi_eq_cm_entry entry;
	struct sockaddr_in name;
	size_t size = sizeof(name);
	char ports[RANKS][8] = {""};
	struct fid_pep *pep;
	struct fid_eq *eq;
	uint32_t event;

	if (rank)
		share(ports, sizeof(*ports));
	open_fabric(FI_EP_MSG, rank ? server_host : own_host, rank ? ports[0] : "0",
		    rank ? 0 : FI_SOURCE);
	CHECK(fi_eq_open(fabric, &attr, &eq, NULL));
	if (!rank) {
		CHECK(fi_passive_ep(fabric, info, &pep, NULL));
		CHECK(fi_pep_bind(pep, &eq->fid, 0));
		CHECK(fi_listen(pep));
		CHECK(fi_getname(&pep->fid, &name, &size));
		snprintf(ports[0], sizeof(*ports), "%u", ntohs(name.sin_port));
		share(ports, sizeof(*ports));
		CHECK(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0));
	}
	CHECK(fi_endpoint(domain, rank ? info : entry.info, &ep, NULL));
	CHECK(fi_ep_bind(ep, &eq->fid, 0));
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	BEFORE_ENABLE(&ep->fid);
	CHECK(fi_enable(ep));
	CHECK(rank ? fi_connect(ep, info->dest_addr, NULL, 0) : fi_accept(ep, NULL, 0));
	CHECK(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0));
	share(ranks, sizeof(*ranks));
}
