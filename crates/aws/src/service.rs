//! Where each service is, and how it is spoken to.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Balancers,
    /// Those that the cloud's controller makes for a Service.
    ClassicBalancers,
    Ec2,
    Iam,
    Quotas,
    Route53,
    Sts,
    Tagging,
}

impl Service {
    /// As in signatures, host names and install-config's `serviceEndpoints`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Balancers | Self::ClassicBalancers => "elasticloadbalancing",
            Self::Ec2 => "ec2",
            Self::Iam => "iam",
            Self::Quotas => "servicequotas",
            Self::Route53 => "route53",
            Self::Sts => "sts",
            Self::Tagging => "tagging",
        }
    }

    /// As in `AWS_ENDPOINT_URL_<ID>`.
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::Balancers => "ELASTIC_LOAD_BALANCING_V2",
            Self::ClassicBalancers => "ELASTIC_LOAD_BALANCING",
            Self::Ec2 => "EC2",
            Self::Iam => "IAM",
            Self::Quotas => "SERVICE_QUOTAS",
            Self::Route53 => "ROUTE_53",
            Self::Sts => "STS",
            Self::Tagging => "RESOURCE_GROUPS_TAGGING_API",
        }
    }

    pub(crate) fn version(self) -> &'static str {
        match self {
            Self::Balancers => "2015-12-01",
            Self::ClassicBalancers => "2012-06-01",
            Self::Ec2 => "2016-11-15",
            Self::Iam => "2010-05-08",
            Self::Quotas => "ServiceQuotasV20190624",
            Self::Route53 => "2013-04-01",
            Self::Sts => "2011-06-15",
            Self::Tagging => "ResourceGroupsTaggingAPI_20170126",
        }
    }

    /// The host, and the region to sign for. IAM and Route 53 have one of each in a partition.
    pub(crate) fn home(self, region: &str) -> (String, &str) {
        let name = self.name();
        let starts = |prefix| region.starts_with(prefix);
        let domain = match () {
            () if starts("cn-") => "amazonaws.com.cn",
            () if starts("us-iso-") => "c2s.ic.gov",
            () if starts("us-isob-") => "sc2s.sgov.gov",
            () if starts("eusc-") => "amazonaws.eu",
            () => "amazonaws.com",
        };
        match self {
            Self::Iam | Self::Route53 if starts("us-gov-") => {
                (format!("{name}.us-gov.{domain}"), "us-gov-west-1")
            }
            Self::Iam if starts("cn-") => (format!("{name}.cn-north-1.{domain}"), "cn-north-1"),
            Self::Route53 if starts("cn-") => (format!("{name}.{domain}"), "cn-northwest-1"),
            Self::Iam | Self::Route53 if domain == "amazonaws.com" => {
                (format!("{name}.{domain}"), "us-east-1")
            }
            Self::Route53 => (format!("{name}.{domain}"), region),
            _ => (format!("{name}.{region}.{domain}"), region),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn global_services_are_signed_for_their_partitions_home() {
        for (service, region, host, signed) in [
            (Service::Ec2, "eu-west-1", "ec2.eu-west-1.amazonaws.com", "eu-west-1"),
            (Service::Iam, "eu-west-1", "iam.amazonaws.com", "us-east-1"),
            (Service::Route53, "us-gov-east-1", "route53.us-gov.amazonaws.com", "us-gov-west-1"),
            (Service::Sts, "cn-north-1", "sts.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ] {
            assert_eq!(service.home(region), (host.to_owned(), signed));
        }
    }
}
